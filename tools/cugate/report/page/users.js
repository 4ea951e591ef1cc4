// The timeline of `--by user`: one chart for each figure, with the users stacked in it.
const USER_CHARTS = [
  { key: "gpu", title: "GPU time", words: (value) => `${percent(value)} of a GPU`, unit: 1000 },
  { key: "memory", title: "Memory", words: size, unit: 1024 },
  { key: "waited", title: "Waiting", words: (value) => `${(value / 1000).toFixed(1)} jobs`, unit: 1000 },
];

function paintUsers({ key, words }, most, steps, pen, scale, height) {
  const top = 8, y = (value) => height - ((height - top) * value) / most;
  paintGrid(pen, scale, height);
  pen.fillRect(0, top, scale.width, 1);
  steps.forEach(({ start, end }, i) => {
    const left = Math.round(scale.x(start)), wide = Math.round(scale.x(end)) - left;
    let below = 0;
    for (const user of data.users) {
      const above = below + user.steps[i][key];
      pen.fillStyle = user.colour;
      pen.fillRect(left, y(above), wide, y(below) - y(above));
      below = above;
    }
  });
  pen.font = LABEL_FONT;
  pen.fillStyle = colour("dim");
  paintLabel(pen, words(most), 6, top + 14);
}

function describeUsers({ key, words }, steps, scale, time) {
  const i = firstWhere(steps, ({ end }) => end >= time);
  if (!steps[i]) return [];
  const present = data.users.filter((user) => user.steps[i][key] > 0).sort((a, b) => b.steps[i][key] - a.steps[i][key]);
  return [`${moment(steps[i].start)} to ${moment(steps[i].end)}`,
    ...present.map((user) => `${user.name}: ${words(user.steps[i][key])}`)];
}

function addUsers() {
  const steps = unpack(data.steps, ["start", "end"]);
  document.querySelector(".legend").replaceChildren(...data.users.map((user, i) => {
    user.steps = unpack(user.steps, USER_CHARTS.map(({ key }) => key));
    user.colour = SERIES_COLOURS[i];
    const swatch = element("i");
    swatch.style.background = user.colour;
    return element("li", "", swatch, user.name);
  }));
  for (const chart of USER_CHARTS) {
    const peak = Math.max(...steps.map((_, i) => data.users.reduce((sum, user) => sum + user.steps[i][chart.key], 0)));
    // The next whole unit, unless the peak has only just passed one.
    const most = Math.max(peak, chart.unit * Math.max(1, Math.ceil(peak / chart.unit - 0.05)));
    addRow(`memory by-user-${chart.key}`, 150, [element("b", "", chart.title), element("small", "", "by user")],
      paintUsers.bind(null, chart, most, steps), describeUsers.bind(null, chart, steps));
  }
}
