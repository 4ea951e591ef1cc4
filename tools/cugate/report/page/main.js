for (const id of ["sentence", "detail", "span"]) byId(id).textContent = data[id];
document.title = `cugate: ${data.sentence}`;
buildTimeline();
byId("sections").append(...data.tables.map(tableSection));
if (data.advice.length) byId("sections").insertBefore(adviceSection(data.advice), byId("kernels"));
if (data.remark) byId("remark").textContent = `Incomplete: ${data.remark}`;
