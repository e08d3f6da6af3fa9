// Only fonts that Typst carries are used, so that every machine sets the same pages.
#let ink = rgb("#1f2933")
#let grey = rgb("#59636e")
#let rule = rgb("#d8dde3")
#let mono = "DejaVu Sans Mono"

#let subtitle(body) = block(above: 1em, below: 2em, text(size: 12pt, fill: grey, body))
#let quiet(body) = text(size: 9.5pt, fill: grey, body)

#let verdict(edge, fill, body) = block(
  width: 100%, inset: (x: 11pt, y: 9pt), fill: rgb(fill), stroke: edge, body,
)
#let good(body) = verdict((left: 3.5pt + rgb("#009e73")), "#ebf7f3", body)
#let warning(body) = verdict((left: 3.5pt + rgb("#e69f00")), "#fdf6e5", body)
#let bad(body) = verdict(2.5pt + rgb("#b3261e"), "#fdf0ee", {
  show strong: it => text(size: 16pt, fill: rgb("#b3261e"), tracking: 0.5pt, upper(it))
  body
})

// Each line is (number or none, ((role, text), ...), note or none).
#let listing(..lines) = {
  let colours = (
    comment: rgb("#646e79"), keyword: rgb("#00639c"), function: rgb("#8a3d6b"),
    number: rgb("#9c4400"), string: rgb("#9c4400"),
  )
  let cells = ()
  for (number, pieces, note) in lines.pos() {
    let fill = if note != none { rgb("#fdefcc") } else { rgb("#f6f7f9") }
    let code = pieces.map(((role, words)) => text(fill: colours.at(role, default: ink), raw(words)))
    if note != none { code.push([\ #text(size: 9pt, fill: rgb("#6b4a00"), "↑ " + note)]) }
    let label = if number != none { text(fill: grey, raw(str(number))) }
    cells += (grid.cell(fill: fill, align: right, label), grid.cell(fill: fill, code.join()))
  }
  set text(size: 10pt)
  set par(justify: false, leading: 0.5em)
  block(fill: rgb("#f6f7f9"), inset: (y: 5pt), grid(columns: (auto, 1fr), inset: (x: 4pt, y: 2.3pt), ..cells))
}

#let report(title: none, untrusted: false, body) = {
  // A page can be copied without the first.
  set page(header: context if untrusted and here().page() > 1 {
    align(right, text(size: 9pt, weight: "bold", fill: rgb("#b3261e"))[NOT TRUSTED: see page 1])
  })
  set document(title: title)
  set text(font: "Libertinus Serif", size: 11pt, fill: ink, lang: "en")
  set smartquote(enabled: false)
  set par(leading: 0.62em)
  show raw: set text(font: mono)
  // A long name has no space to break at, and would run off the page.
  show raw: it => {
    show regex("\S{66,}"): long => long.text.clusters().join(sym.zws)
    it
  }

  show heading: set block(above: 1.7em, below: 0.9em)
  show heading.where(level: 1): set text(size: 14.5pt)
  show heading.where(level: 2): set text(size: 11.5pt)

  set figure.caption(separator: [. ])
  show figure: set block(above: 1.6em, below: 1.6em)
  // Only a long table may run on to the next page.
  show figure.where(kind: "quarto-float-tbl"): set block(breakable: true)
  show figure.where(kind: "quarto-float-tbl"): it => block(above: 1.6em, below: 1.6em, layout(page => {
    block(breakable: measure(it, width: page.width).height > 11cm, it)
  }))
  show figure.caption: it => block(width: 100%, above: 0pt, below: 0pt, sticky: it.position == top, align(left, quiet(it)))

  set table(
    inset: (x: 6pt, y: 4.2pt),
    stroke: (x, y) => (bottom: if y == 0 { 0.8pt + ink } else { 0.4pt + rule }),
  )
  show table: set text(size: 9.8pt, number-width: "tabular")
  // Spare width is shared among the columns, so that every table spans the text.
  show table: it => layout(page => {
    let spare = calc.max(page.width - measure(it).width - 1pt, 0pt)
    show table.cell: cell => pad(left: if cell.x > 0 { spare / (it.columns.len() - 1) } else { 0pt }, cell)
    it
  })
  show table.cell.where(y: 0): set text(weight: "bold")
  show table.cell: it => {
    show regex("\S{30,}"): long => long.text.clusters().join(sym.zws)
    it
  }

  block(below: 1em, text(size: 21pt, weight: "bold", title))
  body
}
