"""Records that are stored, but are not yet in their log.

They wait in their writer's batch: for `flush_interval`, or because the log did not take them. Those of the
second kind are called a spill, and an empty file in the spill folder asks the next writer to replay them.
"""
