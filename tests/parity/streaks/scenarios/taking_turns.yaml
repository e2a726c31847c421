# T-SUSP-2: A fails, then B, then B again.
duration: 45m
tasks:
  a: {fails: [1]}
  b: {fails: [2, 3]}
expect:
  - {task: root, states: [SUCCEEDED, SUCCEEDED, SUCCEEDED]}
