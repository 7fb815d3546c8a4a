# SPDX-License-Identifier: BSD-3-Clause
# Completes a template from the rows of lists.in. @words REGEX@ becomes the words of the lists that
# match, and a line @items REGEX@ their tagged paragraphs.
#
# usage: cpp -P lists.in | awk -f fill.awk - TEMPLATE

function roff(text) {
	gsub(/-/, "\\-", text)
	sub(/ +$/, "", text)
	return text
}

# Between the quotes lie, in turn, separators and the contents of strings.
NR == FNR {
	if ($1 != "ROW")
		next
	rows++
	column = 1
	pieces = split($0, piece, "\"")
	for (i = 1; i <= pieces; i++) {
		if (i % 2)
			column += piece[i] ~ /\|/
		else
			cell[rows, column] = cell[rows, column] piece[i]
	}
	next
}

function select(pattern,    row, count) {
	for (row = 1; row <= rows; row++)
		if (cell[row, 1] ~ pattern)
			chosen[++count] = row
	if (!count) {
		print FILENAME ": no list matches " pattern >"/dev/stderr"
		exit 1
	}
	return count
}

/^@items .*@$/ {
	count = select(substr($0, 8, length($0) - 8))
	for (i = 1; i <= count; i++) {
		row = chosen[i]
		printf ".TP\n.B \"%s\"\n\\&%s\n", roff(cell[row, 3]), roff(cell[row, 4])
		if (cell[row, 5] != "")
			printf "Default: %s.\n", roff(cell[row, 5])
	}
	next
}

match($0, /@words [^@]*@/) {
	before = substr($0, 1, RSTART - 1)
	after = substr($0, RSTART + RLENGTH)
	count = select(substr($0, RSTART + 7, RLENGTH - 8))
	for (i = 1; i <= count; i++)
		before = before (i > 1 ? " " : "") cell[chosen[i], 2]
	$0 = before after
}

{ print }
