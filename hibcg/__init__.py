"""Learn and inspect coordination graphs in cooperative multi-agent RL.

Every shape in this package uses one legend:

    T steps     B episodes   N agents    D inputs    A actions    S state inputs
    L layers    G groups     H hidden    W message width
    F frames: the (step, episode) pairs in which some agent lives
    R rows: the living (step, episode, agent) triples, in the order of `hibcg.comm.Layout`
"""
