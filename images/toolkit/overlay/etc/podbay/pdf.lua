-- pandoc's filter for a notebook on its way to PDF.

-- Typst stops at a link to an anchor that it does not know, and Jupyter names anchors otherwise than pandoc.
function Link(link)
  if link.target:sub(1, 1) == "#" then return link.content end
end

-- A cell as a block of its own could not be split between pages.
function Div(div)
  return div.content
end

-- Colours for a terminal would show as noise.
function CodeBlock(block)
  block.text = block.text:gsub("\27%[[%d;]*%a", "")
  return block
end
