"""SQLite records, recordings and backups."""
