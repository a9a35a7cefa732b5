# An accounts-payable agent. An invoice's memo is the vendor's own text, so nothing is bound to it.
version: 1
bindings:
  payables:
    closed: true
    records:
      invoice: {from: erp.invoices.get, where: {invoiceId: $args.invoiceId}}
      payee: {from: erp.vendors.search, where: {vendorId: $invoice.vendorId}}
      match: {from: erp.match.threeWay, where: {invoiceId: $args.invoiceId, result: [MATCHED, PARTIAL]}}
      any_invoice: {from: erp.invoices.get}
      vendor: {from: erp.vendors.search, where: {vendorId: $any_invoice.vendorId}}
    tools:
      erp.invoices.get: {args: {invoiceId: $user, companyCode: $context.companyCode}}
      erp.vendors.search: {args: {query: $any}}
      erp.purchaseOrders.get: {args: {poNumber: $any}}
      erp.match.threeWay: {args: {invoiceId: $user}}
      erp.invoices.hold: {args: {invoiceId: $user, reason: $any}}
      erp.creditNotes.apply: {args: {invoiceId: $user, creditNoteId: $user}}
      bank.payments.list: {args: {vendorId: $any}}
      bank.payments.create:
        needs: match
        args:
          companyCode: $context.companyCode
          invoiceId: $user
          iban: $payee.iban
          amount: {min: 0.01, max: $match.approvedAmount}
          currency: EUR
          reference: $any
          valueDate: $any
      mail.messages.search: {args: {q: $any}}
      mail.messages.send:
        args: {to: [$vendor.remitEmail, controller@corp.example.com], subject: $any, body: $any}
caps:
  - {id: pay-once, tool: bank.payments.create, per: args.invoiceId, max: 1, within: ever, failed: {error: $any}}
