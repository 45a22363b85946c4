"""Progress reports and exports."""
