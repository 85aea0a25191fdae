import random
import secrets
import uuid


def main(input):
    return [random.random(), uuid.uuid4(), secrets.token_hex()]
