comm: commformer
mixer: qmix
