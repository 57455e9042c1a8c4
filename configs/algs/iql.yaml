comm: none
mixer: none
