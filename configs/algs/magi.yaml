comm: magi
mixer: qmix
