extends: bvme
comm_args:
  xib: false
