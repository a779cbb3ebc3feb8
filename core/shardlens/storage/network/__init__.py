"""Files behind URLs: on the web, in S3 and on the Hub."""
