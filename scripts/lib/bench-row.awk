# One line of scripts/bench, from a line "MOCK<tab>BASELINE" for each turn.
# Exits with 1 if the row has failed or misses its target.
function figure(value) {
	return value == "-" ? "-" : sprintf(value < 1000 ? "%.3g" : "%.0f", value)
}

# Keeps list[1..list[0]] in order.
function insert(list, value, at) {
	for (at = ++list[0]; at > 1 && list[at - 1] > value; at--)
		list[at] = list[at - 1]
	list[at] = value
}

function median(list) {
	return list[0] ? list[int((list[0] + 1) / 2)] : "-"
}

BEGIN { FS = "\t" }
$1 != "" { insert(mock, $1 + 0) }
$2 != "" { insert(baseline, $2 + 0) }
$1 + 0 > 0 && $2 + 0 > 0 { insert(speeds, unit ~ /\/s$/ ? $1 / $2 : $2 / $1) }

END {
	ours = median(mock)
	theirs = median(baseline)
	speed = median(speeds)
	if (mock[0] < NR)
		verdict = "FAILED"
	else if (target ~ /^</)
		verdict = ours < substr(target, 2) + 0 ? "" : "missed"
	else if (target ~ /^\+/)
		verdict = ours - theirs < target + 0 ? "" : "missed"
	else if (target != "-" && speed != "-")
		verdict = speed >= target + 0 ? "" : "missed"
	printf "%-58s %9s %9s %-5s %7s %13s %7s %s\n", name, figure(ours), figure(theirs), unit,
		speed == "-" ? "-" : sprintf("%.2fx", speed),
		speed == "-" ? "-" : sprintf("%.2f-%.2f", speeds[1], speeds[speeds[0]]),
		target (target ~ /^[0-9]/ ? "x" : ""), verdict
	exit verdict != ""
}
