comm: expocomm
mixer: qmix
