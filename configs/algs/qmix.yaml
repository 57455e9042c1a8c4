comm: none
mixer: qmix
