extends: hibcg
comm_args:
  xib: false
