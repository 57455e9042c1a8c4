env: sc2
