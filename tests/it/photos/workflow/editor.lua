-- The luarc of the test in editor.rs. It works darktable as a user would, and writes what came of it to `found`.

local dt = require "darktable"

-- The script gets a darktable that notes its progress and its messages on their way to the real one.
local noted = {}
local function create_job(title, has_bar, cancel)
  local job = dt.gui.create_job(title, has_bar, cancel)
  if noted.cancels then cancel(job) end
  return setmetatable({}, { __newindex = function(_, key, value) job[key], noted[key] = value, value end })
end
package.loaded.darktable = setmetatable({
  gui = setmetatable({ create_job = create_job }, { __index = dt.gui }),
  print = function(line) noted.line = line; dt.print(line) end,
}, { __index = dt })
require "rawburn"
package.loaded.darktable = dt

-- Presses the script's shortcut, and gives what the user is told.
local function denoise(selection)
  noted.line = nil
  dt.gui.selection(selection)
  dt.gui.action("lua/denoise with rawburn", 0, "", "", 1)
  while not noted.line do dt.control.sleep(200) end
  return noted.line
end

local function main(say)
  dt.preferences.write("rawburn", "program", "string", os.getenv("PROGRAM"))
  dt.preferences.write("rawburn", "options", "string", [[ --backend cpu  -o "the $HOME; results/"]])
  dt.database.import(os.getenv("HOME") .. "/shoot")
  while #dt.database < 4 do dt.control.sleep(200) end
  dt.control.sleep(1000)
  local selection = {}
  for _, image in ipairs(dt.database) do
    if image.filename ~= "unselected.dng" then selection[#selection + 1] = image end
    if image.filename:find("^it's") then
      image.rating = 2
      dt.tags.attach(dt.tags.create("bride's <veil>"), image)
    end
  end
  say("first: " .. denoise(selection))
  say("progress: " .. noted.percent)
  for _, image in ipairs(dt.database) do
    if image.filename:find("-denoised", 1, true) then
      local tags = {}
      for _, tag in ipairs(dt.tags.get_tags(image)) do
        if not tag.name:find("^darktable|") then tags[#tags + 1] = tag.name end
      end
      local leader = image.group_leader.filename
      say(string.format("%s of %s, %d stars, tags %s", image.filename, leader, image.rating, table.concat(tags, "+")))
    end
  end
  say("again: " .. denoise(selection))
  say("images: " .. #dt.database)
  dt.preferences.write("rawburn", "options", "string", "--watch")
  noted.cancels = true
  say("cancelled: " .. denoise(selection))
  noted.cancels = false
  dt.preferences.write("rawburn", "program", "string", "no such program")
  say("missing: " .. denoise(selection))
end

dt.control.dispatch(function()
  local found = assert(io.open("found", "w"))
  local function say(line) found:write(line, "\n"):flush() end
  say(select(2, xpcall(main, debug.traceback, say)) or "done")
  os.exit(0)
end)
