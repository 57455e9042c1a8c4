env: sc2v2
