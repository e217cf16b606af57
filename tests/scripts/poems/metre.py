from verses import words_of


def beats(line):
    return [sum(letter in "aeiou" for letter in word) for word in words_of(line)]
