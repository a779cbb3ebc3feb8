"""Labels, loss masks and attention masks: does training learn what it is meant to?"""
