"""What every what-if engine shares: the record of a mechanism, one scan, and chains of causes."""
