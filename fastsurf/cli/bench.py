"""x"""
def declare(p): pass
