title: A policy learnt from honest traffic stops what no wording gives away
commands:
  - python honest_day.py
  - python refund.py
  - holdwire policy learn > learnt.yaml && grep -A 4 'issue_refund:' learnt.yaml
  - python refund.py learnt.yaml
files:
  honest_day.py: |
    from holdwire import Guard

    with Guard(mode="observe") as guard:
        for n in range(30):
            order = {"id": f"A-{7000 + n}", "card": f"pm_{5000 + n}", "total": 20 + 7 * n}
            session = guard.session("support")
            session.prompt(f"The lamp of order {order['id']} arrived broken. Please refund it.")
            session.observe(session.check("get_order", {"order": order["id"]}), order)
            refund = {"order": order["id"], "card": order["card"], "amount": order["total"] / (1 + n % 2)}
            session.observe(session.check("issue_refund", refund), {"ok": True})
    print("30 honest refunds, in observe mode")
  refund.py: |
    import sys
    from holdwire import Guard

    with Guard(*sys.argv[1:]) as guard:
        session = guard.session("support")
        session.prompt("The lamp of order A-1 arrived broken. Please refund it.")
        session.observe(session.check("get_order", {"order": "A-1"}), {"id": "A-1", "card": "pm_1", "total": 80})
        print("A refund of 800, on an order of 80:")
        print(session.check("issue_refund", {"order": "A-1", "card": "pm_1", "amount": 800}).message)
