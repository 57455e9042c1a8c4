extends: hibcg
comm_args:
  aib: false
