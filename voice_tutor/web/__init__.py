"""The browser front end: the learner's page and the teacher's pages."""
