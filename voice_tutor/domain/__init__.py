"""Plain data that every layer shares: scenes, lessons, assessments and learner profiles."""
