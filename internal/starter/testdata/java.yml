# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  checksum:
    image: maven:3-eclipse-temurin-21
    workdir: checksum
    # The job sees only these files, so an edit to any other runs nothing.
    inputs: [checksum]
    # These folders stay warm from run to run.
    caches:
      maven: {path: /root/.m2, sharing: locked}
    steps:
      - mvn --batch-mode verify

  plain:
    image: maven:3-eclipse-temurin-8
    workdir: plain
    inputs: ['plain/**/{pom.xml,src}']
    caches:
      maven: {path: /root/.m2, sharing: locked}
    steps:
      - mvn --batch-mode verify
    reports: {junit: plain/**/target/*-reports/TEST-*.xml}

  wrapped:
    image: eclipse-temurin:17
    workdir: wrapped
    inputs: ['wrapped/**/{pom.xml,src}', wrapped/.mvn, wrapped/mvnw*]
    caches:
      maven: {path: /root/.m2, sharing: locked}
    steps:
      - bash ./mvnw --batch-mode verify

  gradle:
    image: gradle:jdk25
    workdir: gradle
    inputs: ['gradle/**/{*.gradle,*.gradle.kts,gradle.*,src}']
    env: {GRADLE_USER_HOME: /cache/gradle}
    caches:
      gradle: {path: /cache/gradle, sharing: locked}
    steps:
      - gradle --no-daemon build
    reports: {junit: gradle/**/build/test-results/**/*.xml}

  older:
    image: eclipse-temurin:17
    workdir: older
    inputs: ['older/**/{*.gradle,*.gradle.kts,gradle.*,src}', older/gradle, older/gradlew*, older/.editorconfig]
    env: {GRADLE_USER_HOME: /cache/gradle}
    caches:
      gradle: {path: /cache/gradle, sharing: locked}
    steps:
      - bash ./gradlew --no-daemon build

  toolchain:
    image: gradle:jdk23
    workdir: toolchain
    inputs: ['toolchain/**/{*.gradle,*.gradle.kts,gradle.*,src}']
    env: {GRADLE_USER_HOME: /cache/gradle}
    caches:
      gradle: {path: /cache/gradle, sharing: locked}
    steps:
      - gradle --no-daemon build
# skipped: the Gradle project in "phone" needs an image with the Android SDK
