comm: none
mixer: vdn
