// Gradio runs this once the page's HTML is in place.
import(new URL("prunescope/scripts/app/page/page.js", document.baseURI).href);
