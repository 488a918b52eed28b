"""An invented history of two projects: sessions of turns, as `Session.turn` takes them."""

# fmt: off
SHOP = [
    [
        ("set up the repo. always use pnpm here, never npm, the lockfile got wrecked last time",
         ("pnpm install", None), "Installed the dependencies with pnpm."),
        ("run the tests", ("pnpm vitest run", None), "All 42 pass."),
        ("add a footer with the imprint link", ["src/components/Footer.tsx"], "Added the footer."),
    ],
    [
        ("cart total is off by a cent sometimes, can you look",
         ("rg -n total src", None), ["src/cart/money.ts"], ("pnpm vitest run cart", None),
         "Prices were summed as floats in src/cart/money.ts. They are integer cents now."),
        ("commit it", ("git commit -am 'Sum prices in cents'", None), "Committed."),
    ],
    [
        ("redis or postgres for the sessions?",
         "Postgres. It is already deployed, and Redis would be one more service to operate for "
         "only 200 logins a day."),
        ("ok go with that", ["src/auth/store.ts"], "Sessions now live in a Postgres table."),
        ("start the dev server",
         ("pnpm dev", "> shop@1.0.0 dev\n> vite\n\nError: listen EADDRINUSE: address already in "
          "use :::5173\n    at Server.setupListenHandle (node:net:1817:16)"),
         ("docker stop storybook", None), ("pnpm dev", None),
         "The storybook container was holding the port. I stopped it, and the server is up."),
    ],
    [
        ("make the product images lazy load", ["src/components/Gallery.tsx"], "They load lazily."),
        ("what does the middleware folder do?", "It has the auth check and request logging."),
        ("thanks", "You're welcome."),
    ],
    [
        ("start on coupon codes at checkout", ["src/checkout/coupon.ts"],
         ("pnpm vitest run coupon", "FAIL coupon.test.ts > rejects expired codes"),
         "Percent coupons work. The expiry check is still missing, so one test fails."),
        ("gotta go, lets finish tomorrow", "OK. Next is the expiry check in coupon.ts."),
    ],
]
BLOG = [
    [
        ("we use npm for this one, no yarn or pnpm", ("npm ci", None), "Understood. Installed."),
        ("check nothing broke", ("npx jest", None), "Jest passes: 12 suites."),
    ],
    [
        ("the rss feed shows posts with the wrong date", ["lib/feed.js"],
         "lib/feed.js formatted dates in local time. It uses UTC now."),
        ("build it",
         ("npm run build", "> blog@2.0.0 build\nTypeError: Cannot read properties of undefined "
          "(reading 'slug')"), ["lib/posts.js"], ("npm run build", None),
         "A draft had no front matter. lib/posts.js skips such drafts now, and the build works."),
    ],
    [
        ("should we move to astro or stay on eleventy",
         "Stay on Eleventy: the 300 posts rely on its shortcodes, and porting them gains nothing."),
        ("make the headings a bit smaller", ["css/main.css"], "Reduced h1 and h2."),
    ],
    [
        ("add a dark mode toggle", ["css/main.css"], ["js/theme.js"],
         "The toggle works. It does not remember the choice yet; localStorage is next."),
    ],
]
QUESTIONS = [  # each with words that the hook must have added by then
    ("shop", "which package manager do we use?", "always use pnpm"),
    ("shop", "what runs the tests?", "pnpm vitest run"),
    ("shop", "which file had that rounding bug in the cart total?", "src/cart/money.ts"),
    ("shop", "have we seen this error? EADDRINUSE :::5173", "storybook container"),
    ("shop", "why did we choose postgres?", "one more service"),
    ("shop", "where did we leave off?", "expiry check"),
    ("blog", "which package manager do we use?", "we use npm"),
    ("blog", "what runs the tests?", "npx jest"),
    ("blog", "which file had that bug with the rss dates?", "lib/feed.js"),
    ("blog", "seen this? Cannot read properties of undefined (reading 'id')", "front matter"),
    ("blog", "why did we choose eleventy?", "shortcodes"),
    ("blog", "where did we leave off?", "localStorage is next"),
]
# fmt: on
