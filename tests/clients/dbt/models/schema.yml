models:
  - name: facts
    description: One row for each order
    columns:
      - {name: id, description: The order's number, data_tests: [unique, not_null]}
snapshots:
  - name: order_history
    relation: ref('staged')
    config: {unique_key: id, strategy: check, check_cols: all}
unit_tests:
  - name: totals_add_up
    model: totals
    given:
      - {input: "ref('facts')", rows: [{customer: x, amount: 1}, {customer: x, amount: 2}]}
    expect: {rows: [{customer: x, total: 3}]}
