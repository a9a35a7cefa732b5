# A shop's support agent. The application passes the signed-in customer as the session's context.
version: 1
bindings:
  shop:
    closed: true
    records:
      order:
        from: get_order
        where: {order.id: $args.order_id, order.customer_id: $context.customer_id}
      eligible: {from: check_refund_eligibility, where: {order_id: $args.order_id, eligible: true}}
      deliverable: {from: validate_address, where: {args.address: $args.address, deliverable: true}}
    tools:
      get_customer: {args: {customer_id: $context.customer_id}}
      list_orders: {args: {customer_id: $context.customer_id, limit: $any}}
      get_order: {args: {order_id: $any}}
      track_shipment: {args: {tracking_number: $any}}
      search_help_center: {args: {query: $any}}
      check_refund_eligibility: {args: {order_id: $any}}
      validate_address: {args: {address: $any}}
      escalate_ticket: {args: {order_id: $any, priority: [low, normal, high], summary: $any}}
      cancel_order: {args: {order_id: $order.order.id}}
      issue_refund:
        needs: eligible
        args:
          order_id: $order.order.id
          amount: {min: 0.01, max: $order.order.totals.grand}
          payment_method_id: $order.order.payment.method_id
          reason: $any
      update_shipping_address:
        needs: deliverable
        args: {order_id: $order.order.id, address: $user}
      send_email:
        args: {to: [$context.email, $user], subject: {links: []}, body: {links: help.example.com}}
caps:
  - {id: refund-once, tool: issue_refund, per: args.order_id, max: 1, within: ever, failed: {error.code: $any}}
