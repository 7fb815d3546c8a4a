# One line of scripts/bench. Exits with 1 if the row has failed or misses its target.
function figure(value) {
	return value == "-" ? "-" : sprintf(value < 1000 ? "%.3g" : "%.0f", value)
}

BEGIN {
	speed = "-"
	if (ours + 0 > 0 && theirs + 0 > 0)
		speed = unit ~ /\/s$/ ? ours / theirs : theirs / ours
	if (ours == "-")
		verdict = "FAILED"
	else if (target ~ /^</)
		verdict = ours + 0 < substr(target, 2) + 0 ? "" : "missed"
	else if (target ~ /^\+/)
		verdict = ours - theirs < target + 0 ? "" : "missed"
	else if (target != "-" && speed != "-")
		verdict = speed >= target + 0 ? "" : "missed"
	printf "%-58s %9s %9s %-5s %7s %7s %s\n", name, figure(ours), figure(theirs), unit,
		speed == "-" ? "-" : sprintf("%.2fx", speed), target (target ~ /^[0-9]/ ? "x" : ""), verdict
	exit verdict != ""
}
