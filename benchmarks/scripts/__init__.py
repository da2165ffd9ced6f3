"""What a sceptic would write in place of the library: one short numpy or scipy script for each task.

A script is named for its task in baselines.json, and its ``solve`` takes that workload's input. It
knows the columns, trusts the data and answers only the one question, as fast as we could make it.
"""
