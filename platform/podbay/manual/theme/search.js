// Searches MkDocs' index with its copy of lunr. MkDocs' own script reads a query as lunr's syntax, in which
// an option such as --data-dir is an error.

const MAX_RESULTS = 30;
const EXCERPT_LENGTH = 220;

const input = document.querySelector("input[name=q]");
const { docs } = await (await fetch("search/search_index.json")).json();
// A page is listed whole, and again by its sections.
const sections = docs.filter((entry) => entry.location.includes("#"));
const pageTitles = new Map(docs.map((entry) => [entry.location, entry.title]));

lunr.tokenizer.separator = /\W+/;
const index = lunr(function () {
  this.field("title", { boost: 5 });
  this.field("text");
  sections.forEach(({ title, text }, id) => this.add({ id, title, text }));
});

/** The sections that hold the words, best first. Those with more of the words come before the rest. */
function search(words) {
  const matches = index.query((query) => {
    for (const word of words) {
      query.term(word, { boost: 10 });
      if (word.length > 3) query.term(`*${word}*`, { usePipeline: false }); // as in a part of a setting's name
    }
  });
  const found = matches.map((match) => sections[match.ref]);
  const count = ({ title, text }) => words.filter((word) => `${title} ${text}`.toLowerCase().includes(word)).length;
  return found.sort((a, b) => count(b) - count(a));
}

function listItem(section, words) {
  const page = pageTitles.get(section.location.split("#")[0]);
  const link = document.createElement("a");
  link.href = section.location;
  link.textContent = page === section.title ? page : `${page}: ${section.title}`;

  const start = Math.max(0, section.text.toLowerCase().indexOf(words[0]) - 60);
  const excerpt = document.createElement("p");
  excerpt.textContent = `${start ? "…" : ""}${section.text.slice(start, start + EXCERPT_LENGTH)}…`;

  const item = document.createElement("li");
  item.append(link, excerpt);
  return item;
}

function showResults() {
  const words = lunr.tokenizer(input.value).map(String);
  const found = words.length ? search(words).slice(0, MAX_RESULTS) : [];
  document.getElementById("results").replaceChildren(...found.map((section) => listItem(section, words)));
  document.getElementById("summary").textContent = found.length
    ? `The best matches for “${input.value}”`
    : "Nothing matches. Try other words.";
}

input.value = new URLSearchParams(location.search).get("q") ?? "";
input.addEventListener("input", showResults);
showResults();
