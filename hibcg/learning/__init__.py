"""Episodes, replay, networks and the one Q-learner."""
