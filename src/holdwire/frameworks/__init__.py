"""The door for Python agent frameworks: one module for each, which imports its framework.

An adapter only translates. It finds the conversation (`adapter.py`), tells it the history that the model is
about to read, and checks each call at the last point before the tool runs (`conversation.py`).

A hold goes to the first of these that there is: the guard's approver, the framework's own approval flow,
the inbox. What an adapter cannot stop, such as a tool that the provider runs, it refuses to start.
"""
