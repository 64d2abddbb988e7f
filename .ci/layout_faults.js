// What a designer would object to in the page as it is laid out now. check_reports.py runs it.
() => {
  const SMALLEST_TEXT = 8.5;
  const faults = new Set();
  const box = (element) => element.getBoundingClientRect();
  const name = (element) => `${element.tagName} "${element.textContent.trim().slice(0, 40)}"`;
  // A phone's column headings are kept, one pixel wide, for screen readers.
  const isShown = (element) => box(element.closest("th") ?? element).width > 1;

  if (document.documentElement.scrollWidth > innerWidth) faults.add("something runs off the page");
  for (const element of document.querySelectorAll("th, td, dt, dd, li, p, pre, h1, h2, h3")) {
    if (isShown(element) && element.scrollWidth > element.clientWidth + 1) {
      faults.add(`${name(element)} spills out of its box`);
    }
  }
  for (const svg of [...document.querySelectorAll("svg")].filter(isShown)) {
    const frame = box(svg);
    const labels = [...svg.querySelectorAll("text")].map((text) => [text, box(text)]);
    labels.forEach(([text, own], at) => {
      const outside = Math.max(
        frame.left - own.left,
        own.right - frame.right,
        frame.top - own.top,
        own.bottom - frame.bottom,
      );
      if (outside > 1.5) faults.add(`${name(text)} is clipped`);
      const size = (parseFloat(getComputedStyle(text).fontSize) * frame.width) / svg.viewBox.baseVal.width;
      if (size < SMALLEST_TEXT) faults.add(`${name(text)} is too small, at ${size.toFixed(1)} px`);
      for (const [other, theirs] of labels.slice(at + 1)) {
        const across = Math.min(own.right, theirs.right) - Math.max(own.left, theirs.left);
        const down = Math.min(own.bottom, theirs.bottom) - Math.max(own.top, theirs.top);
        if (across > 0 && down > 1) faults.add(`${name(text)} overlaps ${name(other)}`);
      }
    });
  }
  return [...faults];
}
