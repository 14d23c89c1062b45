"""The "bayes" policy: a change-point model of each provider, seen through unreliable reporters.

`segments` collects the evidence that one client has, `messages` learns from it how far each
reporter can be believed, and `posterior` gives the client's chance of success with each provider.
"""
