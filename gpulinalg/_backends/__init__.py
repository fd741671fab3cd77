"""The devices. seam/ defines the interface of a backend, and cpu/ and cuda/ implement it."""
