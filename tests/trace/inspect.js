// SPDX-License-Identifier: BSD-3-Clause
// Added to a copy of a page: replaces it with what the browser has made of it, a fact on each line.
const all = (selector) => [...document.querySelectorAll(selector)];
const facts = [];
const add = (name, selector, describe = (node) => node.textContent) =>
	all(selector).forEach((node) => facts.push(`${name}: ${describe(node)}`));

add("open", "details[open] summary");
all("details").forEach((details) => (details.open = true));
add("heading", "h1");
add("paragraph", "p");
add("process", "li");
add("summary", "summary");
add("label", "svg text");
add("foreign", "main script, main img, [src], link, a:not([href^='#'])", (node) => node.tagName);
add("link", "svg a", (link) => (document.querySelector(link.getAttribute("href")) ? "good" : "broken"));
// For each lane: the percentages of the plot's width between which it has traffic, and is down.
add("lane", ".lane", (lane) => {
	const plot = lane.querySelector(".grid").getBBox();
	const percent = (x) => Math.round((100 * (x - plot.x)) / plot.width);
	const busy = [], down = [];

	for (let x = plot.x + 2; x < plot.x + plot.width; x += 4) {
		const point = new DOMPoint(x, plot.y - 0.06);

		if (lane.querySelector(".rate").isPointInFill(point))
			busy.push(percent(x));
		if ([...lane.querySelectorAll(".outage")].some((outage) => outage.isPointInFill(point)))
			down.push(percent(x));
	}
	const span = (list) => (list.length ? `${list[0]} ${list.at(-1)}` : "never");
	return `${lane.querySelector(".name").textContent} busy ${span(busy)} down ${span(down)}`;
});
add("clipped", "svg text", (text) => {
	const box = text.getBBox(), view = text.ownerSVGElement.viewBox.baseVal;

	return box.x < -1 || box.x + box.width > view.width + 1 ? text.textContent : "";
});
document.documentElement.textContent = `\n${facts.map(encodeURIComponent).join("\n")}\n`;
