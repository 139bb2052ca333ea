"""The immutable result: what it holds, how it decides, how it reads and how it is stored."""
