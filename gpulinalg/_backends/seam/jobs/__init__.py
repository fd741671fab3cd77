"""The jobs that a device computes. `protocol.Backend` adds memory, streams and transfers to them.

Each is declared here once, with what it reads, writes and needs. Callers have already dealt with
empty shapes, alpha=0, alignment, byte order and overlap.
"""
