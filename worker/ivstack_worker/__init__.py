"""Jobs on Celery and Redis."""
