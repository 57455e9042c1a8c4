comm: hibcg
mixer: qmix
