// The buttons that project and print the "What to teach next" page.

const report = document.getElementById("teach-next");
Object.assign(document.getElementById("full-screen"), { hidden: !report.requestFullscreen, onclick: () => report.requestFullscreen() });
document.getElementById("print").onclick = () => print();
