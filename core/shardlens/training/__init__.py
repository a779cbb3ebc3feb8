"""Launch configurations, and the order in which a trainer reads its samples."""
