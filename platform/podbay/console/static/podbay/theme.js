// Applies the reader's choice of light or dark before anything is drawn, so it is not a deferred module.

document.documentElement.dataset.theme = localStorage.getItem("podbay-theme") ?? "system";

document.addEventListener("DOMContentLoaded", () => {
  const choice = document.getElementById("theme");
  choice.value = document.documentElement.dataset.theme;
  choice.addEventListener("change", () => {
    localStorage.setItem("podbay-theme", (document.documentElement.dataset.theme = choice.value));
  });
});
