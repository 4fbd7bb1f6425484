for (const box of document.querySelectorAll(".toggles input")) {
  const apply = () => {
    for (const element of document.querySelectorAll(`[data-gpu="${box.value}"]`)) {
      element.classList.toggle("off", !box.checked);
    }
  };
  box.addEventListener("change", apply);
  addEventListener("pageshow", apply); // a browser restores the controls on reload
}

for (const group of document.querySelectorAll(".group")) {
  const select = group.querySelector("select");
  const showCase = () => {
    group.querySelectorAll(".heat tbody").forEach((body, index) => (body.hidden = index !== select.selectedIndex));
  };
  select.addEventListener("change", showCase);
  addEventListener("pageshow", showCase);

  const highlight = (variant) => {
    for (const element of group.querySelectorAll(".plot [data-variant]")) {
      element.classList.toggle("faded", variant !== undefined && element.dataset.variant !== variant);
    }
  };
  group.addEventListener("pointerover", (event) => highlight(event.target.closest("[data-variant]")?.dataset.variant));
  group.addEventListener("pointerleave", () => highlight(undefined));
}
