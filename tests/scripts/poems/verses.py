def words_of(line):
    return line.lower().split()
